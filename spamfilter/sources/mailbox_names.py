"""The names that mail clients and providers give special-use mailboxes, for Maildir, Takeout and IMAP.

Matching ignores case, accents, digits, punctuation and STOP_WORDS, so "Deleted" also matches "Deleted Items".
A name that means Junk in one client and Trash in another, such as 垃圾箱 or Skräp, is listed as trash,
which is never used for training.
"""

from spamfilter.sources.records import Role

# These occur only in user-defined names.
QUALIFIERS = set("easy hard old my missed learn train training test confirmed suspected probable".split())
STOP_WORDS = QUALIFIERS.union("""
    e mail mails email emails items messages folder
    elemente objekte nachrichten elements courrier courriers correo elementos mensajes posta elementi
    messaggi itens mensagens berichten objekt meddelanden elementer beskeder viestit poczta elementy
    wiadomosci polozky elemek ogeler почта письма элементы пошта елементи поща
""".split())  # fmt: skip
AMBIGUOUS_NAMES = {"bulk", "phishing"}  # Junk for some providers and datasets, but users also store ham there

# Names are comma-separated. The lines are grouped by language: English, Germanic, Romance, Slavic in Latin
# script, others in Latin script, Cyrillic and Greek, and Asian scripts.
NAMES_BY_ROLE: dict[Role, str] = {
    "ham": "ham, hams, non-spam, not spam, no spam, not junk, legit, legitimate, kein Spam",
    "spam": """
        spam, spams, junk, bulk, phishing, caught spam, spambox,
        Spamverdacht, Unerwünscht, Unerwünschte, Ongewenst, Ongewenste, Skräppost, Søppelpost, Uønsket,
        Uønsket e-post, Uønsket post, Ruslpóstur, Gemorspos,
        Indésirable, Indésirables, Pourriel, Pourriels, No deseado, No deseados, Indesiderata,
        Indesiderato, Lixo eletrônico, Lixo electrónico, Lixo eletrónico, Correio não solicitado,
        Correu brossa, Nedorit, Nedorite, Mesaje nesolicitate, Corespondență nedorită,
        Wiadomości-śmieci, Niechciane, Nevyžádaná, Nevyžiadaná, Neželena, Neželjena, Bezvrijedna,
        Roskaposti, Rämps, Rämpspost, Levélszemét, Kéretlen, Šlamštas, Brukalas,
        Mēstules, Nevēlamais e-pasts, İstenmeyen, Gereksiz, Thư rác, Zabor-posta,
        Спам, Нежелательная, Небажана, Небажане, Нежелана, Нежељена, Непожељне, Ανεπιθύμητα,
        Ανεπιθύμητη αλληλογραφία,
        דואר זבל, ספאם, الرسائل غير المرغوب فيها, البريد الإلكتروني غير الهام, غير المرغوب, الرسائل العشوائية,
        البريد العشوائي, هرزنامه, स्पैम, जंक ईमेल, สแปม, จดหมายขยะ, อีเมลขยะ,
        垃圾邮件, 垃圾郵件, 垃圾電郵, 垃圾信件, 垃圾信件匣, 迷惑メール, 迷惑メールフォルダ, スパム,
        스팸, 스팸함, 스팸편지함, 스팸메일함, 정크, 정크 메일
    """,
    "trash": """
        trash, trash can, deleted, bin, recycle bin, rubbish, wastebasket, recoverable, expunged,
        Papierkorb, Gelöscht, Gelöschte, Mülleimer, Prullenbak, Prullenmand, Verwijderd, Verwijderde,
        Papperskorg, Papperskorgen, Borttaget, Borttagna, Skräp, Papirkurv, Papirkurven, Papirkorg, Slettet,
        Slettet post, Slettede, Skraldespand, Søppel, Søppelkasse, Rusl, Ruslafata, Asblik,
        Corbeille, Supprimés, Papelera, Eliminados, Borrados, Basura, Cestino, Eliminata, Eliminati, Lixeira,
        Lixo, Caixote do lixo, Reciclagem, Excluídos, Excluídas, Apagados, Paperera, Papeleira, Coș de gunoi,
        Gunoi, Elemente șterse, Articole șterse,
        Kosz, Usunięte, Koš, Odstraněná, Odstraněné, Vymazané správy, Smeti, Smeće, Otpad, Izbrisano,
        Izbrisane stavke,
        Roskakori, Poistetut, Prügikast, Praht, Kustutatud, Kuka, Lomtár, Törölt, Šiukšlinė, Šiukšliadėžė,
        Miskaste, Atkritne, Izdzēstie vienumi, Çöp, Çöp kutusu, Silinmiş, Thùng rác, Mục đã xóa, Sampah,
        Tong sampah, Item terhapus, Item dipadam, Zakarrontzia,
        Корзина, Удалённые, Кошик, Смітник, Видалені, Кошче, Изтрити, Сметніца, Отпад, Смеће, Κάδος,
        Κάδος απορριμμάτων, Κάδος απορριμάτων, Απορρίμματα, Διαγραμμένα, Διαγραμμένα στοιχεία,
        אשפה, פריטים שנמחקו, المهملات, سلة المهملات, العناصر المحذوفة, سطل زباله, موارد حذف شده, ट्रैश,
        ถังขยะ, รายการที่ลบ, รายการที่ถูกลบ,
        已删除, 已删除邮件, 已删除消息, 已刪除, 已刪除郵件, 已刪除項目, 刪除的郵件, 废件箱, 废纸篓, 回收站,
        垃圾, 垃圾箱, 垃圾桶, ゴミ箱, ごみ箱, 削除済みアイテム, 휴지통, 지운 편지함
    """,
    "unsure": "unsure, unsure spam, maybe spam, possible spam, quarantine, Quarantäne, quarantaine, infected",
    "drafts": """
        drafts, draft, templates, outbox, unsent,
        Entwürfe, Entwurf, Vorlagen, Postausgang, Concepten, Postvak UIT, Utkast, Utkorg, Kladder, Kladde,
        Udkast, Udbakke, Utboks, Drög,
        Brouillons, Brouillon, Boîte d'envoi, Borradores, Borrador, Bandeja de salida, Bozze, Bozza,
        Posta in uscita, Rascunhos, Rascunho, Caixa de saída, Esborranys, Ciorne, Schițe,
        Wersje robocze, Kopie robocze, Robocze, Szkice, Koncepty, Rozepsané, Osnutki, Skice, Nacrti,
        Luonnokset, Mustandid, Piszkozatok, Juodraščiai, Melnraksti, Taslaklar, Thư nháp, Bản thảo, Draf,
        Черновики, Исходящие, Чернетки, Чернови, Чарнавікі, Нацрти, Πρόχειρα,
        טיוטות, مسودات, المسودات, ड्राफ़्ट, ฉบับร่าง, ร่างจดหมาย,
        草稿, 草稿箱, 草稿匣, 下書き, 임시 보관함
    """,
    "sent": """
        sent,
        Gesendet, Gesendete, Verzonden, Skickat, Skickade, Sendt, Sendt post, Sendte,
        Envoyé, Envoyés, Enviado, Enviados, Enviadas, Correio enviado, Inviata, Inviati, Enviats, Trimise,
        Mesaje trimise,
        Wysłane, Odeslané, Odeslaná, Odoslané, Odoslaná, Poslano, Poslato, Poslane stavke,
        Lähetetyt, Saadetud, Elküldött, Elküldött levelek, Išsiųsti, Išsiųstieji, Nosūtītie, Gönderilmiş,
        Gönderilmiş postalar, Gönderilenler, Đã gửi, Thư đã gửi, Terkirim, Surat terkirim, Dihantar,
        Отправленные, Надіслані, Надіслане, Відправлені, Изпратени, Послато, Απεσταλμένα, Σταλθέντα,
        נשלח, נשלחו, דואר יוצא, פריטים שנשלחו, المرسل, المرسلة, البريد المرسل, العناصر المرسلة, ส่งแล้ว,
        已发送, 已发送邮件, 已发邮件, 已发送消息, 寄件備份, 已傳送, 送信済み, 送信済みメール,
        送信済みアイテム, 送信済みトレイ, 보낸 편지함, 보낸메일함
    """,
    "archive": """
        archive, archives, archived,
        Archiv, Archiviert, Archief, Arkiv,
        Archivo, Archivado, Archivados, Archivio, Archivi, Arquivo, Arquivo morto, Arxiu, Arhivă,
        Archiwum, Arhiv,
        Arkisto, Arhiiv, Archívum, Archyvas, Arhīvs, Arşiv, Lưu trữ, Arsip,
        Архив, Архів, Αρχειοθήκη, Αρχειοθετημένα,
        ארכיון, الأرشيف, أرشيف, 归档, 存档, 封存, アーカイブ, 보관함, 보관
    """,
    "inbox": """
        inbox,
        Posteingang, Postvak IN, Inkorg, Inkorgen, Indbakke, Innboks,
        Boîte de réception, Courrier entrant, Bandeja de entrada, Recibidos, Posta in arrivo,
        Caixa de entrada, Safata d'entrada, Mesaje primite,
        Odebrane, Skrzynka odbiorcza, Doručená, Prejeto,
        Saapuneet, Postilaatikko, Beérkezett üzenetek, Beérkező levelek, Gelen kutusu, Hộp thư đến,
        Kotak masuk,
        Входящие, Вхідні, Входяща, Εισερχόμενα,
        דואר נכנס, الوارد, البريد الوارد, กล่องจดหมาย, 收件箱, 收件匣, 受信トレイ, 受信箱, 받은 편지함
    """,
}
